from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.locator.node import LocatorNode


def main() -> None:
    run(LocatorNode)


if __name__ == "__main__":
    main()
