base: paper-cppm
inputs: [dhs]
