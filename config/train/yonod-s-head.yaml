# The first stage of yonod-s on a CPU: the head alone, on a frozen DINOv2-S.
base: yonod-n
architecture: {backbone: vit_small_patch14_dinov2.lvd142m, width: 192}
input_size: [288, 224]
inputs: [rgb, cppm, rgb, cppm, dhs]
transformer_rate_factor: 0
feature_teacher: none
steps: 500
batch_size: 5
warm_up_steps: 20
learning_rate: 0.0015
