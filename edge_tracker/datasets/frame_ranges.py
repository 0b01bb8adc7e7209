"""The 1-based first frame of each sequence that covers only a part of its image directory."""

OTB_FIRST_FRAMES = {"David": 300, "Diving": 1, "Football1": 1, "Freeman3": 1, "Freeman4": 1}
# These are annotated from frame 1, but the OTB toolkit starts later.
OTB_START_FRAMES = {"Tiger1": 6}

UAV123_FIRST_FRAMES = {
    "bird1_2": 775, "bird1_3": 1573, "car16_2": 415, "car1_2": 751, "car1_3": 1627, "car6_2": 487,
    "car6_3": 1807, "car6_4": 2953, "car6_5": 3925, "car8_2": 1357, "group1_2": 1333,
    "group1_3": 2515, "group1_4": 3925, "group2_2": 907, "group2_3": 1771, "group3_2": 1567,
    "group3_3": 2827, "group3_4": 4369, "person12_2": 601, "person14_2": 847, "person14_3": 1813,
    "person17_2": 1501, "person19_2": 1243, "person19_3": 2791, "person2_2": 1189,
    "person4_2": 1501, "person5_2": 877, "person7_2": 1249, "person8_2": 1075, "truck4_2": 577,
    "uav1_2": 1555, "uav1_3": 2473,
}  # fmt: skip
