"""The fits that the mappers of several kinds of model share."""
