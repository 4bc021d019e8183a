from siamfcpp_ros.cli.main import main

main()
