"""The cheapest mapping that meets a target."""
