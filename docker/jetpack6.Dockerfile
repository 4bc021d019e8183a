# For a Jetson on JetPack 6.1 or 6.2, with ROS 2 Humble. This file has been linted, but never built.
#   docker build -f docker/jetpack6.Dockerfile -t siamfcpp_ros .
# The base image holds CUDA and TensorRT, and its release must match the Jetson's /etc/nv_tegra_release.
ARG L4T_RELEASE=r36.4.0
FROM nvcr.io/nvidia/l4t-jetpack:${L4T_RELEASE}

ARG DEBIAN_FRONTEND=noninteractive
ENV ROS_DISTRO=humble LANG=C.UTF-8

ADD https://raw.githubusercontent.com/ros/rosdistro/master/ros.key /usr/share/keyrings/ros.gpg
# ROS's apt repository keeps only the newest version of a package, so none can be pinned.
# hadolint ignore=DL3008
RUN chmod 644 /usr/share/keyrings/ros.gpg \
    && echo "deb [signed-by=/usr/share/keyrings/ros.gpg] http://packages.ros.org/ros2/ubuntu jammy main" \
        > /etc/apt/sources.list.d/ros2.list \
    && apt-get update \
    && apt-get install -y --no-install-recommends \
        build-essential cmake python3-colcon-common-extensions python3-dev python3-rosdep ros-humble-ros-base \
    && rm -rf /var/lib/apt/lists/* \
    && rosdep init

WORKDIR /ws
COPY package.xml src/siamfcpp_ros/
COPY scripts/install-flight src/siamfcpp_ros/scripts/
RUN apt-get update \
    && rosdep update --rosdistro humble \
    && rosdep install --from-paths src --ignore-src -y \
    && rm -rf /var/lib/apt/lists/* \
    && src/siamfcpp_ros/scripts/install-flight --cuda 12 --no-cache-dir

COPY . src/siamfcpp_ros/
RUN . /opt/ros/humble/setup.sh && colcon build && rm -rf build log

ENTRYPOINT ["/ws/src/siamfcpp_ros/docker/entrypoint.sh"]
STOPSIGNAL SIGINT
CMD ["ros2", "launch", "siamfcpp_ros", "tracker.launch.py"]
