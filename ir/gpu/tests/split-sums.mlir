// RUN: triton-opt --split-sums %s | filecheck %s

// CHECK: ttg.turns
// CHECK: scf.for
// CHECK: ttg.program_of
// CHECK: ttg.part_of
// CHECK: %[[START:.*]] = arith.select %{{.*}}, %c, %{{.*}} : tensor<16x16xi1>
// CHECK: %total = scf.for {{.*}} iter_args(%sum = %[[START]])
// CHECK: = ttg.add_parts {{.*}}%total
// CHECK: scf.if
// CHECK-NEXT: tt.store
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ANNOTATED>>} {
  tt.func public @product(%out: tensor<16x16x!tt.ptr<f32>>, %a: tensor<16x16xf16>, %c: tensor<16x16xf32>, %n: i32, %one: i32) {
    %total = scf.for %i = %one to %n step %one iter_args(%sum = %c) -> (tensor<16x16xf32>) : i32 {
      %d = tt.dot %a, %a, %sum : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
      scf.yield %d : tensor<16x16xf32>
    }
    tt.store %out, %total {ttg.access = #AccessFacts<vector_widths = [1, 4], contiguity = [1, 16]>} : tensor<16x16x!tt.ptr<f32>>
    tt.return
  }
}
