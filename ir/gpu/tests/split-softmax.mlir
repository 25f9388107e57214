// RUN: triton-opt --split-sums %s | filecheck %s

// A helper's peak starts finite, and all peaks meet in the shape of the sum.
// CHECK: arith.constant -3.40282{{.*}} : f32
// CHECK: scf.for {{.*}} iter_args(%peak
// CHECK: scf.yield
// CHECK: tt.broadcast {{.*}} -> tensor<16x16xf32>
// CHECK-NEXT: ttg.add_parts {{.*}}rate = 1.0
// CHECK-NEXT: scf.if
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ANNOTATED>>} {
  tt.func public @attend(%out: tensor<16x16x!tt.ptr<f32>>, %v: tensor<16x16xf32>, %scores: tensor<16x16xf32>, %highest: tensor<16x1xf32>, %low: tensor<16x1xf32>, %n: i32, %one: i32) {
    %last, %total = scf.for %i = %one to %n step %one iter_args(%peak = %low, %sum = %v) -> (tensor<16x1xf32>, tensor<16x16xf32>) : i32 {
      %new = arith.maxnumf %peak, %highest : tensor<16x1xf32>
      %fall = arith.subf %peak, %new : tensor<16x1xf32>
      %decay = math.exp2 %fall : tensor<16x1xf32>
      %decays = tt.broadcast %decay : tensor<16x1xf32> -> tensor<16x16xf32>
      %peaks = tt.broadcast %new : tensor<16x1xf32> -> tensor<16x16xf32>
      %power = arith.subf %scores, %peaks : tensor<16x16xf32>
      %weight = math.exp2 %power : tensor<16x16xf32>
      %scaled = arith.mulf %sum, %decays : tensor<16x16xf32>
      %d = tt.dot %weight, %v, %scaled : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
      scf.yield %new, %d : tensor<16x1xf32>, tensor<16x16xf32>
    }
    tt.store %out, %total {ttg.access = #AccessFacts<vector_widths = [1, 4], contiguity = [1, 16]>} : tensor<16x16x!tt.ptr<f32>>
    tt.return
  }
}
