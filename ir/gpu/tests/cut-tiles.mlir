// RUN: triton-opt --cut-tiles=pieces=8 %s | filecheck %s

// The rows are too few to cut, and the columns allow only four pieces.
// CHECK: ttg.piece {count = 4
// CHECK: tt.load {{.*}} : tensor<16x32x!tt.ptr<f16>>
// CHECK: tt.dot {{.*}} -> tensor<16x32xf32>
// CHECK: tt.store {{.*}} : tensor<16x32x!tt.ptr<f32>>
// CHECK-NOT: tt.store
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SIMPLE>>} {
  tt.func public @product(%c: !tt.ptr<f32>, %a: !tt.ptr<f16>, %b: !tt.ptr<f16>) {
    %i = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
    %row = tt.expand_dims %i {axis = 0 : i32} : tensor<128xi32> -> tensor<1x128xi32>
    %columns = tt.broadcast %row : tensor<1x128xi32> -> tensor<16x128xi32>
    %as = tt.splat %a : !tt.ptr<f16> -> tensor<16x16x!tt.ptr<f16>>
    %bs = tt.splat %b : !tt.ptr<f16> -> tensor<16x128x!tt.ptr<f16>>
    %cs = tt.splat %c : !tt.ptr<f32> -> tensor<16x128x!tt.ptr<f32>>
    %from = tt.addptr %bs, %columns : tensor<16x128x!tt.ptr<f16>>, tensor<16x128xi32>
    %to = tt.addptr %cs, %columns : tensor<16x128x!tt.ptr<f32>>, tensor<16x128xi32>
    %x = tt.load %as : tensor<16x16x!tt.ptr<f16>>
    %y = tt.load %from : tensor<16x128x!tt.ptr<f16>>
    %zero = arith.constant dense<0.0> : tensor<16x128xf32>
    %d = tt.dot %x, %y, %zero : tensor<16x16xf16> * tensor<16x128xf16> -> tensor<16x128xf32>
    tt.store %to, %d : tensor<16x128x!tt.ptr<f32>>
    tt.return
  }
}
