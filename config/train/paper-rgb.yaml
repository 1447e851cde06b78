base: paper-cppm
inputs: [rgb]
