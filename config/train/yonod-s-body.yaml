# The second stage: the whole network, on small images.
base: yonod-n
start: runs/yonod-s-head
architecture: {backbone: vit_small_patch14_dinov2.lvd142m, width: 192}
input_size: [320, 256]
feature_teacher: vit_small_patch14_dinov2.lvd142m
steps: 2200
batch_size: 5
learning_rate: 0.0007
warm_up_steps: 60
seed: 1  # or it would see the first stage's samples again
