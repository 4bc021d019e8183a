cmake_minimum_required(VERSION 3.20)
project(siamfcpp_ros)

option(INTERFACES_ONLY "Build only the messages and services, as a pip install does on first use" OFF)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
set(dependencies builtin_interfaces geometry_msgs std_msgs)
foreach(dependency ${dependencies})
  find_package(${dependency} REQUIRED)
endforeach()

file(GLOB interfaces RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES ${dependencies})
ament_export_dependencies(rosidl_default_runtime)

# The ROS 2 wheels name an include directory of the machine that built them.
get_directory_property(imported IMPORTED_TARGETS)
list(FILTER imported INCLUDE REGEX "__rosidl_generator_py$")
foreach(target ${imported})
  get_target_property(includes ${target} INTERFACE_INCLUDE_DIRECTORIES)
  if(includes)
    list(FILTER includes EXCLUDE REGEX "^/opt/(python|_internal)/")
    set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${includes}")
  endif()
endforeach()

if(NOT INTERFACES_ONLY)
  # Not ament_python_install_package, which clashes with the generated package of the same name. rosidl installs an
  # empty __init__.py there, so this must come after it.
  install(DIRECTORY ${PROJECT_NAME} DESTINATION ${PYTHON_INSTALL_DIR} PATTERN __pycache__ EXCLUDE)
  install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

  # `ros2 run siamfcpp_ros NAME_node` for each module or program in nodes/, and `ros2 run siamfcpp_ros siamfcpp`.
  # All go through the command line, which says what to install if a library is missing.
  function(install_program name arguments)
    set(program ${PROJECT_BINARY_DIR}/programs/${name})
    file(WRITE ${program}.in "#!/usr/bin/env python3\nfrom siamfcpp_ros.cli.main import main\n\nmain(${arguments})\n")
    configure_file(${program}.in ${program} COPYONLY FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
      GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
    install(PROGRAMS ${program} DESTINATION lib/${PROJECT_NAME})
  endfunction()
  set(nodes ${PROJECT_SOURCE_DIR}/${PROJECT_NAME}/nodes)
  file(GLOB modules RELATIVE ${nodes} CONFIGURE_DEPENDS ${nodes}/[a-z]*.py ${nodes}/*/__main__.py)
  foreach(module ${modules})
    string(REGEX MATCH "^[a-z_]+" name ${module})
    install_program(${name}_node "['node', '${name}']")
  endforeach()
  install_program(siamfcpp "")
  install(PROGRAMS ${PROJECT_BINARY_DIR}/programs/siamfcpp DESTINATION bin)
endif()

ament_package()
