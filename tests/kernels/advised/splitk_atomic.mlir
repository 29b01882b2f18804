// llm/splitk_atomic with a slice of %Parts for each workgroup. A second kernel adds the four up.
gpu.module @splitk_atomic [#xevm.target<chip = "bmg">] {
  gpu.func @splitk_atomic(%A: memref<32x512xf16>, %B: memref<512x128xf16>, %Parts: memref<128x128xf32>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, intel_reqd_sub_group_size = 16 : i32} {
    %c0 = arith.constant 0 : index
    %c32 = arith.constant 32 : index
    %c128 = arith.constant 128 : index
    %bx = gpu.block_id x
    %k0 = arith.muli %bx, %c128 : index
    %zero = arith.constant dense<0.0> : vector<32x128xf32>
    %sum = scf.for %i = %c0 to %c128 step %c32 iter_args(%acc = %zero) -> (vector<32x128xf32>) {
      %k = arith.addi %k0, %i : index
      %ta = xegpu.create_nd_tdesc %A : memref<32x512xf16> -> !xegpu.tensor_desc<32x32xf16>
      %a = xegpu.load_nd %ta[%c0, %k] : !xegpu.tensor_desc<32x32xf16> -> vector<32x32xf16>
      %tb = xegpu.create_nd_tdesc %B : memref<512x128xf16> -> !xegpu.tensor_desc<32x128xf16>
      %b = xegpu.load_nd %tb[%k, %c0] : !xegpu.tensor_desc<32x128xf16> -> vector<32x128xf16>
      %next = xegpu.dpas %a, %b, %acc : vector<32x32xf16>, vector<32x128xf16>, vector<32x128xf32> -> vector<32x128xf32>
      scf.yield %next : vector<32x128xf32>
    }
    %row = arith.muli %bx, %c32 : index
    %tp = xegpu.create_nd_tdesc %Parts : memref<128x128xf32> -> !xegpu.tensor_desc<32x128xf32>
    xegpu.store_nd %sum, %tp[%row, %c0] : vector<32x128xf32>, !xegpu.tensor_desc<32x128xf32>
    gpu.return
  }
}
