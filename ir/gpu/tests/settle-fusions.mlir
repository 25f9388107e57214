// RUN: triton-opt --settle-fusions %s | filecheck %s

// Of two products that meet in one sum, the first is fused and the second is rounded.
// CHECK: %[[D:.*]] = tt.dot
// CHECK-NEXT: %[[R:.*]] = arith.mulf %[[D]], %[[D]] : tensor
// CHECK-NEXT: %[[N:.*]] = arith.negf %[[R]]
// CHECK-NEXT: math.fma %[[D]], %{{.*}}, %[[N]]
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<SIMPLE>>} {
  tt.func public @product(%c: !tt.ptr<f32>, %a: !tt.ptr<f16>) {
    %as = tt.splat %a : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
    %cs = tt.splat %c : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
    %x = tt.load %as : tensor<64x64x!tt.ptr<f16>>
    %three = arith.constant dense<3.0> : tensor<64x64xf32>
    %d = tt.dot %x, %x, %three : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %scaled = arith.mulf %d, %three {tt.fusible} : tensor<64x64xf32>
    %square = arith.mulf %d, %d {tt.fusible} : tensor<64x64xf32>
    %less = arith.subf %scaled, %square : tensor<64x64xf32>
    tt.store %cs, %less : tensor<64x64x!tt.ptr<f32>>
    tt.return
  }
}
