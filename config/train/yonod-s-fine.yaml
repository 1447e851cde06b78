# The third stage: the same at full size.
base: yonod-s-body
start: runs/yonod-s-body
input_size: [416, 320]
steps: 300
learning_rate: 0.00025
warm_up_steps: 30
averaged_share: 0.15
seed: 2
