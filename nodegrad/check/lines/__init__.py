"""Finding the faulty line in a backward pass that someone wrote by hand.

Each array of the forward run is nudged as it appears, which gives its true gradient along a few
random directions. An array of the backward run is right if it matches one of those. The first that
matches nothing, and feeds a wrong result, is where the error comes in. Names play no part.
"""
