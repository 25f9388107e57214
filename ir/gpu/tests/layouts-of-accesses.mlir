// RUN: triton-opt --split-input-file --assign-layouts %s | filecheck %s

// A thread that wrote 64 bytes in a row would fill half a sector at a time, so the narrow elements take shorter runs.
// CHECK: #[[FOUR:.*]] = #Layout<shape = [2048], registers = [1, 2, 512, 1024]
// CHECK-LABEL: @widened
// CHECK-NOT: convert_layout
// CHECK: tt.store {{.*}} #[[FOUR]]>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>>} {
  tt.func public @widened(%x: !tt.ptr<i8>, %y: !tt.ptr<f32>) {
    %p = tt.splat %x : !tt.ptr<i8> -> tensor<2048x!tt.ptr<i8>>
    %q = tt.splat %y : !tt.ptr<f32> -> tensor<2048x!tt.ptr<f32>>
    %narrow = tt.load %p {ttg.access = #AccessFacts<vector_widths = [16], contiguity = [2048]>} : tensor<2048x!tt.ptr<i8>>
    %wide = arith.sitofp %narrow : tensor<2048xi8> to tensor<2048xf32>
    tt.store %q, %wide {ttg.access = #AccessFacts<vector_widths = [4], contiguity = [2048]>} : tensor<2048x!tt.ptr<f32>>
    tt.return
  }
}

// -----

// A tile that only repeats one row has no say in the layout, and is loaded in the other's.
// CHECK-LABEL: @repeated_row
// CHECK-NOT: convert_layout
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>>} {
  tt.func public @repeated_row(%x: !tt.ptr<f16>, %y: !tt.ptr<f32>) {
    %p = tt.splat %x : !tt.ptr<f16> -> tensor<16x64x!tt.ptr<f16>>
    %q = tt.splat %y : !tt.ptr<f32> -> tensor<16x64x!tt.ptr<f32>>
    %tile = tt.load %p {ttg.access = #AccessFacts<vector_widths = [8, 1], contiguity = [16, 1]>} : tensor<16x64x!tt.ptr<f16>>
    %row = tt.load %q {ttg.access = #AccessFacts<vector_widths = [1, 4], contiguity = [1, 64], constancy = [16, 1]>} : tensor<16x64x!tt.ptr<f32>>
    %half = arith.truncf %row : tensor<16x64xf32> to tensor<16x64xf16>
    %sum = arith.addf %tile, %half : tensor<16x64xf16>
    tt.store %p, %sum {ttg.access = #AccessFacts<vector_widths = [8, 1], contiguity = [16, 1]>} : tensor<16x64x!tt.ptr<f16>>
    tt.return
  }
}

// -----

// Halves that are joined keep the layout in which they were loaded.
// CHECK-LABEL: @joined_halves
// CHECK-NOT: convert_layout
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SELECTED>>} {
  tt.func public @joined_halves(%x: !tt.ptr<i8>) {
    %p = tt.splat %x : !tt.ptr<i8> -> tensor<2048x!tt.ptr<i8>>
    %half = tt.load %p {ttg.access = #AccessFacts<vector_widths = [16], contiguity = [2048]>} : tensor<2048x!tt.ptr<i8>>
    %pairs = tt.join %half, %half : tensor<2048xi8> -> tensor<2048x2xi8>
    tt.return
  }
}
