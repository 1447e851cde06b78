# Predicts depth for color photographs: yonod train depth-predictor dataset=DATA
task: depth
architecture: {backbone: vit_base_patch14_dinov2.lvd142m}
input_size: [448, 352]
datasets:
  nyu: {path: nyu, weight: 70, size: [640, 480]}
  piv_people: {path: piv_people, weight: 18, size: [448, 336]}
  raw_rooms: {path: raw_rooms, weight: 12, size: [448, 336]}
steps: 3000
batch_size: 24
learning_rate: 0.0015
transformer_rate_factor: 0.015
layer_decay: 0.8
max_gradient_norm: 2
warm_up_steps: 30
