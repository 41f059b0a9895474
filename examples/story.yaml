title: The Three Little Pigs
paper: square
layout: full-bleed
seed: 1

characters:
  Pip: a little pig in yellow
  Pickle: a little pig in green
  Posy: a little pig in red
  Wolf: a wolf

pages:
  - words: Once there were three little pigs, called Pip, Pickle and Posy. One fine morning they set off to build homes of their own.
    prompt: Pip walking, Pickle walking and Posy walking in a meadow below the mountains in the sunshine

  - words: Pip built his house of straw. It was done by lunchtime, so he lay down for a nap.
    prompt: a straw house and Pip asleep in a garden in the sunshine
    scene:
      - sky
      - flower: [0, 0.6, 1, 0.4]
      - straw house: [0.44, 0.25, 0.5, 0.5]
      - {class: Pip, box: [0.06, 0.66, 0.44, 0.26], look: {pose: sleeping, facing: left}}

  - words: Pickle built his house of sticks. It was done by teatime, so he danced a jig.
    prompt: a stick house and Pickle dancing in autumn by day
    scene:
      - sky
      - tree: [[0, 0.46], [0.3, 0.42], [0.7, 0.47], [1, 0.43], [1, 0.7], [0, 0.7]]
      - grass: [0, 0.62, 1, 0.38]
      - stick house: [0.05, 0.28, 0.5, 0.5]
      - {class: Pickle, box: [0.6, 0.44, 0.32, 0.48], look: {pose: jumping, facing: left}}

  - words: Posy built her house of bricks. It took until sunset, and it was the strongest house in the valley.
    prompt: Posy and a brick house at sunset
    scene:
      - sky
      - grass: [0, 0.64, 1, 0.36]
      - brick house: [0.38, 0.22, 0.58, 0.58]
      - {class: Posy, box: [0.08, 0.46, 0.26, 0.47], look: {pose: standing, facing: right}}

  - words: Along came the wolf. “Little pig, little pig, let me come in!” “Not by the hair on my chinny chin chin!” said Pip.
    prompt: Wolf and a straw house in a garden in the sunshine
    scene:
      - sky
      - flower: [0, 0.6, 1, 0.4]
      - straw house: [0.44, 0.25, 0.5, 0.5]
      - {class: Wolf, box: [0.04, 0.33, 0.38, 0.6], look: {pose: walking, facing: right}}

  - words: So he huffed, and he puffed, and down went the straw. Then down went the sticks. How those two pigs ran!
    prompt: Wolf chasing Pip running and Pickle running by the forest in the sunshine

  - words: He huffed and he puffed at the bricks until the stars came out. But the house did not so much as wobble.
    prompt: Wolf and a brick house under the stars
    scene:
      - sky
      - grass: [0, 0.64, 1, 0.36]
      - brick house: [0.38, 0.22, 0.58, 0.58]
      - {class: Wolf, box: [0.03, 0.48, 0.36, 0.46], look: {pose: sitting, facing: right}}

  - words: “I’ll come down the chimney!” he growled. But Posy had just put on a great pot of hot soup.
    prompt: Posy and a pot on a table in the kitchen

  - words: One toe in that soup was enough. The wolf ran off over the mountains, and he never came back.
    prompt: Wolf running in a meadow below the mountains at sunset
    scene:
      - sky
      - mountain: [[0, 0.56], [0.2, 0.4], [0.4, 0.54], [0.7, 0.34], [1, 0.55], [1, 0.75], [0, 0.75]]
      - grass: [0, 0.68, 1, 0.32]
      - {class: Wolf, box: [0.36, 0.4, 0.42, 0.54], look: {pose: running, facing: right}}

  - words: And the three little pigs lived happily ever after.
    prompt: Pip jumping, Posy jumping and Pickle jumping under a rainbow in a garden by day
    scene:
      - sky
      - flower: [0, 0.68, 1, 0.32]
      - rainbow: [0.16, 0.22, 0.68, 0.34]
      - {class: Pip, box: [0.05, 0.57, 0.26, 0.39], look: {pose: jumping, facing: right}}
      - {class: Posy, box: [0.37, 0.57, 0.26, 0.39], look: {pose: jumping, facing: right}}
      - {class: Pickle, box: [0.69, 0.57, 0.26, 0.39], look: {pose: jumping, facing: left}}
