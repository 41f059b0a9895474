version: 1
title: Button
characters:
  Button: a white dog
pages:
  - words: Button went out.
    prompt: Button in a meadow
    scene: [sky, grass: [0, 0.6, 1, 0.4], Button: [0.3, 0.5, 0.4, 0.4]]
  - words: It began to snow.
    changes:
      replace: grass=snow
