"""Intervals that hold every spike on every chip within stated tolerances.

`docs/methods.md` lists the assumptions. R(t) = Σ w·max(t − a, 0) is the ramp of a neuron's deployed
weights w and arrivals a, and n is the time since its first arrival.

1. Monotony. Weights are positive, so the time at which R reaches a value rises with every arrival
   and falls with every weight (Lemmas 35 to 37 of the paper).
2. Leak. One input gives the potential w·K(s) after a time s, where s·exp(−κs) ≤ K(s) ≤ s and
   κ = (1/τ_mem + 1/τ_syn)/2. So the potential lies between R(t)·exp(−κn) and R(t).
3. Integer rules. Each rounded decay is within 1 of the exact one. Over n steps that loses at most
   Q(n), which is quadratic in n for the current and linear for the potential. A bias can gain at
   most 1 per step. κ is the faster of the two decays.
4. Earliest. So a neuron cannot fire before R, with the largest weights and the earliest arrivals,
   reaches the lowest threshold less that gain.
5. Latest. It has fired by any t at which R(t), with the smallest weights and the latest arrivals,
   is at least (highest threshold + Q(n))·exp(κn). R is convex, so its tangent suggests such a t,
   which is kept only if it passes this test. If none does, the bound is infinite.
6. Levels. Both times are rounded up to the chip's steps and widened by its jitter. They are the
   next level's earliest and latest arrivals, so two analytic passes cover the network.
7. Labels. The decoder is affine, so the intervals bound each difference of two outputs. A label is
   safe if its lead over every other class is positive.
"""
