"""Selects a target for `edge-tracker ros`, and prints its position. It is for ROS 1.

python examples/ros_client.py 320 180 56 26
"""

import rospy
from geometry_msgs.msg import PointStamped
from sensor_msgs.msg import RegionOfInterest


def print_position(message):
    point = message.point
    print(f"{point.x:.2f} {point.y:.2f} {point.z:.2f} m in {message.header.frame_id}", flush=True)


x, y, width, height = map(int, rospy.myargv()[1:])
rospy.init_node("edge_tracker_client")
rospy.Subscriber("/edge_tracker/point", PointStamped, print_position)
publisher = rospy.Publisher("/edge_tracker/roi", RegionOfInterest, queue_size=1, latch=True)
publisher.publish(x_offset=x, y_offset=y, width=width, height=height)
rospy.spin()
