# What a wheel holds beside the Python sources: the module, the library, and the command line with its launcher.
set_target_properties(burnish_python PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(burnish_cli PROPERTIES INSTALL_RPATH $ORIGIN/..)
install(TARGETS burnish burnish_python burnish_cli LIBRARY DESTINATION burnish RUNTIME DESTINATION burnish/bin)
install(FILES python/_burnish_command.py DESTINATION .)

# The notices of what is compiled in, or put inside by `make wheel`.
set(notices ${SKBUILD_METADATA_DIR}/licenses/third-party)
foreach(package libcli11-dev libdlpack-dev libdnnl-dev libeigen3-dev libfmt-dev libjpeg-dev libpng-dev libprotobuf-dev
                libxxhash-dev nlohmann-json3-dev ocl-icd-libopencl1)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${notices}/${package} OPTIONAL)
endforeach()
foreach(package nanobind nvidia_cudnn_frontend onnx)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.metadata as m; print(*(f.locate() for f in m.files('${package}') if 'dist-info' in f.parts[0] and f.name.startswith('LICENSE')), sep=';', end='')"
    OUTPUT_VARIABLE files ERROR_QUIET)
  install(FILES ${files} DESTINATION ${notices}/${package})
endforeach()
