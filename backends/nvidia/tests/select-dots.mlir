// RUN: triton-opt --select-dots %s | filecheck %s

// An operand that never changes is read before the loop, unless it would take more than a quarter of the registers.
// CHECK-LABEL: @kept
// CHECK: ttg.local_load {{.*}}tensor<16x128xf16>
// CHECK-NOT: ttg.local_load
// CHECK: scf.for
// CHECK: ttg.local_load {{.*}}tensor<16x512xf16>
module attributes {ttg.kernel = #KernelInfo<phase = #Phase<ANNOTATED>, target = "cuda:80">} {
  tt.func public @kept(%p: tensor<16x128x!tt.ptr<f16>>, %q: tensor<16x512x!tt.ptr<f16>>, %x: tensor<128x32xf16>, %y: tensor<512x32xf16>, %c: tensor<16x32xf32>, %n: i32) -> tensor<16x32xf32> {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %short = tt.load %p {ttg.access = #AccessFacts<vector_widths = [1, 8], contiguity = [1, 128]>} : tensor<16x128x!tt.ptr<f16>>
    %long = tt.load %q {ttg.access = #AccessFacts<vector_widths = [1, 8], contiguity = [1, 512]>} : tensor<16x512x!tt.ptr<f16>>
    %d = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %c) -> (tensor<16x32xf32>) : i32 {
      %part = tt.dot %short, %x, %sum : tensor<16x128xf16> * tensor<128x32xf16> -> tensor<16x32xf32>
      %next = tt.dot %long, %y, %part : tensor<16x512xf16> * tensor<512x32xf16> -> tensor<16x32xf32>
      scf.yield %next : tensor<16x32xf32>
    }
    tt.return %d : tensor<16x32xf32>
  }

  // Either would fit alone, but keys and values together would take half of the registers.
  // CHECK-LABEL: @twins
  // CHECK-NOT: ttg.local_load
  // CHECK: scf.for
  // CHECK-COUNT-2: ttg.local_load {{.*}}tensor<512x16xf16>
  tt.func public @twins(%p: tensor<512x16x!tt.ptr<f16>>, %q: tensor<512x16x!tt.ptr<f16>>, %x: tensor<16x512xf16>, %c: tensor<16x16xf32>, %n: i32) -> tensor<16x16xf32> {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %keys = tt.load %p {ttg.access = #AccessFacts<vector_widths = [1, 8], contiguity = [1, 16]>} : tensor<512x16x!tt.ptr<f16>>
    %values = tt.load %q {ttg.access = #AccessFacts<vector_widths = [1, 8], contiguity = [1, 16]>} : tensor<512x16x!tt.ptr<f16>>
    %d = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %c) -> (tensor<16x16xf32>) : i32 {
      %part = tt.dot %x, %keys, %sum : tensor<16x512xf16> * tensor<512x16xf16> -> tensor<16x16xf32>
      %next = tt.dot %x, %values, %part : tensor<16x512xf16> * tensor<512x16xf16> -> tensor<16x16xf32>
      scf.yield %next : tensor<16x16xf32>
    }
    tt.return %d : tensor<16x16xf32>
  }
}
