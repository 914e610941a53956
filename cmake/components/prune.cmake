# Only one file includes Eigen. Its own OpenMP regions would hang in the child of a fork.
find_path(EIGEN_INCLUDE_DIR Eigen/Cholesky PATH_SUFFIXES eigen3 REQUIRED)
set_source_files_properties(src/compress/prune_solve.cpp PROPERTIES
                            COMPILE_OPTIONS "-isystem${EIGEN_INCLUDE_DIR};-DEIGEN_DONT_PARALLELIZE")
