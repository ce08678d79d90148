# cleave_embed_zip(TARGET FOLDER HEADER FUNCTION): gives TARGET the definition of HEADER's FUNCTION,
# which returns the Python files under FOLDER as a zip file.
function(cleave_embed_zip target folder header function)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.py)
  list(TRANSFORM files PREPEND ${folder}/ OUTPUT_VARIABLE paths)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${function})
  execute_process(COMMAND ${CMAKE_COMMAND} -E tar cf ${stem}.zip --format=zip --mtime=2020-01-01 ${files}
                  WORKING_DIRECTORY ${folder} COMMAND_ERROR_IS_FATAL ANY)
  file(READ ${stem}.zip bytes HEX)
  string(REGEX REPLACE ".." "0x\\0," bytes "${bytes}")
  file(CONFIGURE OUTPUT ${stem}.cc CONTENT "#include \"${header}\"
std::span<const unsigned char> cleave::${function}() {
  static const unsigned char bytes[] = {${bytes}};
  return bytes;
}
")
  target_sources(${target} PRIVATE ${stem}.cc)
  cleave_compile_alone(${stem}.cc)
endfunction()
