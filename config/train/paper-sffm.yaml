base: paper-cppm
inputs: [rgb, dhs, sffm, sffm, sffm, sffm, sffm, sffm]  # six mixed images a pair
