// llm/cumsum as a sum of shifted loads. Columns left of the buffer read as zeros.
gpu.module @cumsum [#xevm.target<chip = "bmg">] {
  gpu.func @cumsum(%P: memref<64x128xf32>, %Y: memref<64x128xf32>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>, intel_reqd_sub_group_size = 16 : i32} {
    %c0 = arith.constant 0 : index
    %c32 = arith.constant 32 : index
    %bx = gpu.block_id x
    %m = arith.muli %bx, %c32 : index
    %tp = xegpu.create_nd_tdesc %P : memref<64x128xf32> -> !xegpu.tensor_desc<32x128xf32>
    %zero = arith.constant dense<0.0> : vector<32x128xf32>
    %c1 = arith.constant 1 : index
    %c128 = arith.constant 128 : index
    %y = scf.for %shift = %c0 to %c128 step %c1 iter_args(%sum = %zero) -> (vector<32x128xf32>) {
      %column = arith.subi %c0, %shift : index
      %p = xegpu.load_nd %tp[%m, %column] : !xegpu.tensor_desc<32x128xf32> -> vector<32x128xf32>
      %next = arith.addf %sum, %p : vector<32x128xf32>
      scf.yield %next : vector<32x128xf32>
    }
    %ty = xegpu.create_nd_tdesc %Y : memref<64x128xf32> -> !xegpu.tensor_desc<32x128xf32>
    xegpu.store_nd %y, %ty[%m, %c0] : vector<32x128xf32>, !xegpu.tensor_desc<32x128xf32>
    gpu.return
  }
}
