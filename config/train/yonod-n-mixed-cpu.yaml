# The last stages of the shipped yonod-n, which fit a CPU: models/README.md has the commands.
base: mixed-yonod-n
start: yonod-n
teacher: none
depth_predictor: none
compile: false
batch_size: 8
learning_rate: 0.0003
backbone_rate_factor: 0.5
steps: 975
warm_up_steps: 20
checkpoint_every: 50
averaged_share: 0.1
seed: 1
labels: [
  person, table, desk, pillow, garbage_bin, cabinet, kitchen_counter, kitchen_cabinet, cpu, bench, whiteboard, lamp,
  bookshelf, coffee_table, dresser, printer, monitor, night_stand, door, picture, ottoman, stool, towel, bathtub,
  mirror, counter, chair, sofa, plant, bed, toilet, tv, microwave, oven, sink, fridge, blinds,
]
inputs: [rgb, dhs, dhs, cppm, cppm]
datasets:
  nyu: {weight: 32, size: [512, 384]}
  nyu_views: {weight: 12, synthesized_views: 500, size: [384, 288]}
  piv_people: {weight: 0}
  raw_rooms: {weight: 0}
  simulated_rooms: {weight: 18, synthesized_views: 700, size: [384, 288]}
  ade_indoor: {weight: 10}
  coco_indoor: {weight: 28}
  coco_people: {weight: 14}
