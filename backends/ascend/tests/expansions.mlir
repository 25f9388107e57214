// RUN: triton-opt --npu-expand-folds --lower-map-elementwise --npu-scalarize --npu-expand-library-calls --npu-legalize-arithmetic %s | filecheck %s

// CHECK-LABEL: @any(
// CHECK: arith.ori {{.*}} : tensor<2xi32>
// CHECK: arith.ori {{.*}} : tensor<1xi32>
// CHECK: arith.ori {{.*}} : tensor<1xi32>
// CHECK: npu.element
tt.func private @any(%x: tensor<5xi32>) -> i32 {
  %r = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %c = arith.ori %a, %b : i32
    tt.reduce.return %c : i32
  }) : (tensor<5xi32>) -> i32
  tt.return %r : i32
}

// CHECK-LABEL: @prefix(
// CHECK: arith.maxnumf {{.*}} : tensor<3x8xf32>
// CHECK: tt.insert_slice
// CHECK: arith.maxnumf {{.*}} : tensor<2x8xf32>
// CHECK: tt.insert_slice
tt.func private @prefix(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %r = "tt.scan"(%x) <{axis = 0 : i32, reverse = false}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.maxnumf %a, %b : f32
    tt.scan.return %c : f32
  }) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  tt.return %r : tensor<4x8xf32>
}

// CHECK-LABEL: @pick(
// CHECK: scf.for
// CHECK: %[[INDEX:.*]] = npu.element %i
// CHECK: npu.element %x{{.*}}%[[INDEX]]
// CHECK: npu.with_element
tt.func private @pick(%x: tensor<8xf32>, %i: tensor<4xi32>) -> tensor<4xf32> {
  %r = tt.gather %x[%i] {axis = 0 : i32} : (tensor<8xf32>, tensor<4xi32>) -> tensor<4xf32>
  tt.return %r : tensor<4xf32>
}

// A scalar's math goes to the vector unit.
// CHECK-LABEL: @library(
// CHECK: math.erf {{.*}}tensor<1xf32>
tt.func private @library(%x: f32) -> f32 {
  %r = tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "__nv_erff"} : (f32) -> f32
  tt.return %r : f32
}

// CHECK-LABEL: @halves(
// CHECK: arith.extf
// CHECK: arith.addf {{.*}} : tensor<8xf32>
// CHECK: arith.truncf
tt.func private @halves(%x: tensor<8xbf16>) -> tensor<8xbf16> {
  %r = arith.addf %x, %x : tensor<8xbf16>
  tt.return %r : tensor<8xbf16>
}
