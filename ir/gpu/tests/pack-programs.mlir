// RUN: triton-opt --simplify="warps=1" --annotate-accesses --select-dots --assign-layouts --allocate-shared --insert-barriers --pack-programs %s | filecheck %s
// RUN: triton-opt --simplify="warps=2" --annotate-accesses --select-dots --assign-layouts --allocate-shared --insert-barriers --pack-programs %s | filecheck %s --check-prefix=WIDE

// CHECK: #Packed<programs = 4
// WIDE-NOT: #Packed
tt.func public @fill(%x: !tt.ptr<i32>) {
  %i = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %base = tt.splat %x : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>
  %p = tt.addptr %base, %i : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
  tt.store %p, %i : tensor<128x!tt.ptr<i32>>
  tt.return
}
