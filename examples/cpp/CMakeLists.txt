# cmake -S . -B build -DCMAKE_PREFIX_PATH=WHERE-KRN-IS-INSTALLED -DKRN_ARCH=sm_90 && cmake --build build && build/ease
cmake_minimum_required(VERSION 3.21)
project(ease LANGUAGES CXX)

find_package(Krn REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_executable(ease main.cpp)
target_link_libraries(ease PRIVATE CUDA::cudart_static)
krn_add_kernels(ease kernels.krn)
