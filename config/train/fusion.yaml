# Cooperation's fusion network, on a frozen model: yonod train fusion [start=MODEL] [dataset=DIR label_images=DIR]
task: fusion
start: yonod-n
