# The base of the other mixed-* configs. Paths are relative to dataset=DATA; docs/training.md describes the data.
labels: [
  person, table, desk, pillow, garbage_bin, cabinet, kitchen_counter, kitchen_cabinet, cpu, bench, whiteboard, lamp,
  bookshelf, coffee_table, dresser, printer, monitor, night_stand, door, picture, ottoman, stool, towel, bathtub,
  mirror, counter, chair, sofa, plant, bed, toilet, tv, microwave, oven, sink, fridge, blinds,
  cup, bottle, bowl, laptop, keyboard, mouse, book, backpack, suitcase, cat, dog, stairs, box, shelf, stove, vase, clock,
]
recipe: {resize_first: true, angle_step: 2, fill_levels: 5, shaded: true}
inputs: [rgb, rgb, dhs, dhs, dhs, cppm, cppm, cppm]
teacher: runs/mixed-teacher
depth_predictor: runs/depth-predictor
validation: none
steps: 15000
warm_up_steps: 150
checkpoint_every: 2000
compile: true
datasets:
  nyu: {path: nyu, weight: 12, size: [640, 480]}
  nyu_views: {path: nyu, weight: 8, size: [512, 384], label_images: nyu/masks, synthesized_views: 4000}
  piv_people: {path: piv_people, weight: 3, size: [448, 336]}
  raw_rooms: {path: raw_rooms, weight: 3, size: [448, 336]}
  simulated_rooms: {weight: 5, size: [512, 384], synthesized_views: 3000}
  ade_indoor:
    path: ade_indoor
    weight: 32
    size: [384, 304]
    classes:
      armchair: chair
      swivel chair: chair
      ashcan: garbage_bin
      blind: blinds
      bookcase: bookshelf
      cushion: pillow
      painting: picture
      poster: picture
      stairway: stairs
      television receiver: tv
      book: []  # Neighboring books, people and counters share a box, or follow another definition.
      person: []
      counter: []
      monitor: []
      cabinet: [cabinet, kitchen_cabinet, dresser, night_stand]
      chest of drawers: [dresser, night_stand]
      coffee table: [coffee_table, table]
      countertop: [counter, kitchen_counter]
      table: [table, desk, night_stand, coffee_table]
      stove: []
      oven: []
  coco_indoor: {path: coco_indoor, weight: 32, size: [256, 256], classes: {tv: [tv, monitor], oven: []}}
  coco_people: {path: coco_people, weight: 5, size: [256, 256], classes: {oven: []}}
