from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.mavlink.node import MavlinkNode


def main() -> None:
    run(MavlinkNode)


if __name__ == "__main__":
    main()
