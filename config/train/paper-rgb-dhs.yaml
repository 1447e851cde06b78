base: paper-cppm
inputs: [rgb, dhs]
