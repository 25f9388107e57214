// RUN: triton-opt --split-input-file --simplify --annotate-accesses %s | filecheck %s

// The load is aligned to four elements. The store is contiguous too, but nothing is known of its address.
// CHECK: tt.load %p {ttg.access = #AccessFacts<vector_widths = [4], contiguity = [512], {{.*}}groups = [0]
// CHECK: tt.store %q, %v {ttg.access = #AccessFacts<vector_widths = [1], contiguity = [512], {{.*}}groups = [1]
tt.func public @copy(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %p_base = tt.splat %x : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %p = tt.addptr %p_base, %i : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
  %q_base = tt.splat %y : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %q = tt.addptr %q_base, %i : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
  %v = tt.load %p : tensor<512x!tt.ptr<f32>>
  tt.store %q, %v : tensor<512x!tt.ptr<f32>>
  tt.return
}

// -----

// Three channels are too few to lay lanes along.
// CHECK: tt.load %channels {ttg.access = #AccessFacts<vector_widths = [1], contiguity = [1],
tt.func public @short_remainder(%x: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %three = arith.constant dense<3> : tensor<512xi32>
  %channel = arith.remsi %i, %three : tensor<512xi32>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %channels = tt.addptr %base, %channel : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
  %v = tt.load %channels : tensor<512x!tt.ptr<f32>>
  %p = tt.addptr %base, %i : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
  tt.store %p, %v : tensor<512x!tt.ptr<f32>>
  tt.return
}
