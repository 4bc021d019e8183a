# For an x86-64 desktop, with ROS 2 Jazzy and RViz. This file has been linted, but never built.
#   docker build -f docker/desktop.Dockerfile -t siamfcpp_ros .
# CUDA is the major version that nvidia-smi shows, or 0 to leave TensorRT out and run on the CPU.
FROM ros:jazzy-ros-base

ARG CUDA=12
ARG DEBIAN_FRONTEND=noninteractive
ENV NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility

WORKDIR /ws
COPY package.xml src/siamfcpp_ros/
# ROS's apt repository keeps only the newest version of a package, so none can be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-opencv python3-venv ros-jazzy-rviz2 \
    && rosdep update --rosdistro jazzy \
    && rosdep install --from-paths src --ignore-src -y \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv --system-site-packages /venv

# The nodes run on the first python3 in PATH.
ENV PATH=/venv/bin:$PATH
COPY scripts/install-flight src/siamfcpp_ros/scripts/
RUN src/siamfcpp_ros/scripts/install-flight --all --cuda "$CUDA" --no-cache-dir \
    && if [ "$CUDA" != 0 ]; then pip install --no-cache-dir "tensorrt-cu${CUDA}==10.*"; fi

COPY . src/siamfcpp_ros/
RUN . /opt/ros/jazzy/setup.sh && colcon build && rm -rf build log

ENTRYPOINT ["/ws/src/siamfcpp_ros/docker/entrypoint.sh"]
STOPSIGNAL SIGINT
CMD ["ros2", "launch", "siamfcpp_ros", "tracker.launch.py"]
