from siamfcpp_ros.nodes.common.dds import use_shared_memory
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.tracker.node import TrackerNode


def main() -> None:
    use_shared_memory()  # or an overlay would fill the segment that `track` goes through
    run(TrackerNode)


if __name__ == "__main__":
    main()
