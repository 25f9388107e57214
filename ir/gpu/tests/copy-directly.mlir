// RUN: triton-opt --assign-layouts --copy-directly %s | filecheck %s

// Both copies start at once. Each is waited for where it is first read, or before a store that might change its source.
// CHECK: %s = ttg.local_alloc :
// CHECK-NEXT: ttg.async_copy %p, %s
// CHECK-NEXT: ttg.async_commit
// CHECK: ttg.async_copy %q, %t
// CHECK-NEXT: ttg.async_commit
// CHECK-NEXT: ttg.async_wait {pending = 1
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: %a = ttg.local_load %s
// CHECK-NEXT: ttg.local_dealloc %s
// CHECK: ttg.async_wait {pending = 0
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: tt.store
// CHECK-NEXT: %b = ttg.local_load %t
!buffer = !BufferType<scalar = f32, placement = #SharedLayout<shape = [512], offsets = [1, 2, 4, 8, 16, 36, 72, 144, 256]>, slots = 1>
tt.func public @kernel(%first: !tt.ptr<f32>, %second: !tt.ptr<f32>) {
  %p = tt.splat %first : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %q = tt.splat %second : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %x = tt.load %p {contiguity = array<i32: 512>, vector_widths = array<i32: 4>} : tensor<512x!tt.ptr<f32>>
  %s = ttg.local_alloc src %x : !buffer
  %y = tt.load %q {contiguity = array<i32: 512>, vector_widths = array<i32: 4>} : tensor<512x!tt.ptr<f32>>
  %t = ttg.local_alloc src %y : !buffer
  %a = ttg.local_load %s : tensor<512xf32>
  tt.store %q, %a {contiguity = array<i32: 512>, vector_widths = array<i32: 4>} : tensor<512x!tt.ptr<f32>>
  %b = ttg.local_load %t : tensor<512xf32>
  tt.return
}
