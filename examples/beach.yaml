# Painted in order. A box is [left, top, width, height], from 0 to 1.
- sky
- sea: [0, 0.45, 1, 0.55]
- sand: [[0, 0.6], [0.5, 0.63], [1, 0.7], [1, 1], [0, 1]]
- dog: [0.1, 0.55, 0.38, 0.38]
- kite: [0.58, 0.06, 0.3, 0.3]
