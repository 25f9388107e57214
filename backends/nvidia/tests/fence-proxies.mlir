// RUN: triton-opt --nvidia-select-wgmma --nvidia-fence-proxies %s | filecheck %s

// CHECK: ttg.local_alloc src %a
// CHECK-NEXT: nvg.proxy_fence
// CHECK: ttg.local_alloc src %b
// CHECK-NEXT: nvg.proxy_fence
// CHECK-NEXT: nvg.wgmma
tt.func public @staged(%p: tensor<64x64x!tt.ptr<f16>>, %q: tensor<64x64x!tt.ptr<f16>>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %a = tt.load %p {contiguity = array<i32: 1, 64>, vector_widths = array<i32: 1, 8>} : tensor<64x64x!tt.ptr<f16>>
  %b = tt.load %q {contiguity = array<i32: 1, 64>, vector_widths = array<i32: 1, 8>} : tensor<64x64x!tt.ptr<f16>>
  %d = tt.dot %a, %b, %c : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  tt.return %d : tensor<64x64xf32>
}
