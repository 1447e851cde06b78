# Labels the data of mixed-yonod-s and mixed-yonod-n, from color: yonod train mixed-teacher dataset=DATA
# Classes that are coarser than NYU's get labels of their own, so that they shape the features without being confused.
base: mixed-data
architecture: {backbone: vit_base_patch14_dinov2.lvd142m, width: 256}
input_size: [512, 384]
labels: [
  person, table, desk, pillow, garbage_bin, cabinet, kitchen_counter, kitchen_cabinet, cpu, bench, whiteboard, lamp,
  bookshelf, coffee_table, dresser, printer, monitor, night_stand, door, picture, ottoman, stool, towel, bathtub,
  mirror, counter, chair, sofa, plant, bed, toilet, tv, microwave, oven, sink, fridge, blinds,
  cup, bottle, bowl, laptop, keyboard, mouse, book, backpack, suitcase, cat, dog, stairs, box, shelf, stove, vase, clock,
  any_cabinet, any_drawers, any_table, any_screen, low_table, countertop, dining table, cooker, computer,
]
inputs: [rgb]
teacher: none
depth_predictor: none
datasets:
  nyu: {weight: 20}
  nyu_views: {weight: 0}
  piv_people: {weight: 0}
  raw_rooms: {weight: 0}
  simulated_rooms: {weight: 0}
  ade_indoor:
    weight: 34
    classes:
      cabinet: any_cabinet
      chest of drawers: any_drawers
      coffee table: low_table
      countertop: countertop
      table: any_table
      stove: cooker
      desk: any_table
  coco_indoor: {weight: 40, classes: {tv: any_screen, oven: cooker}}
  coco_people: {weight: 6}
steps: 6000
batch_size: 48
learning_rate: 0.001
transformer_rate_factor: 0.06
drop_path: 0.1
warm_up_steps: 100
averaged_share: 0.05
