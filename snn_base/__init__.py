"""What models and engines both need: checked arrays, projections and compiled loops.

It knows neither the neurons' mathematics nor any chip, so that the engines can use it.
"""
