// llm/rope_interleaved with the even and the odd elements gathered and scattered apart.
gpu.module @rope_interleaved [#xevm.target<chip = "bmg">] {
  gpu.func @rope_interleaved(%X: memref<16384xf16>, %Cos: memref<128x64xf32>, %Sin: memref<128x64xf32>, %Y: memref<16384xf16>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, intel_reqd_sub_group_size = 16 : i32} {
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %bx = gpu.block_id x
    %m = arith.muli %bx, %c64 : index
    %c128 = arith.constant 128 : index
    %first = arith.muli %m, %c128 : index
    %step = vector.step : vector<64xindex>
    %pairs = vector.broadcast %step : vector<64xindex> to vector<64x64xindex>
    %tokens = vector.transpose %pairs, [1, 0] : vector<64x64xindex> to vector<64x64xindex>
    %one = arith.constant dense<1> : vector<64x64xindex>
    %two = arith.constant dense<2> : vector<64x64xindex>
    %pitch = arith.constant dense<128> : vector<64x64xindex>
    %base = vector.broadcast %first : index to vector<64x64xindex>
    %rows = arith.muli %tokens, %pitch : vector<64x64xindex>
    %columns = arith.muli %pairs, %two : vector<64x64xindex>
    %within = arith.addi %rows, %columns : vector<64x64xindex>
    %at_even = arith.addi %base, %within : vector<64x64xindex>
    %at_odd = arith.addi %at_even, %one : vector<64x64xindex>
    %all = arith.constant dense<true> : vector<64x64xi1>
    %x_even = xegpu.load %X[%at_even], %all : memref<16384xf16>, vector<64x64xindex>, vector<64x64xi1> -> vector<64x64xf16>
    %x_odd = xegpu.load %X[%at_odd], %all : memref<16384xf16>, vector<64x64xindex>, vector<64x64xi1> -> vector<64x64xf16>
    %tcos = xegpu.create_nd_tdesc %Cos : memref<128x64xf32> -> !xegpu.tensor_desc<64x64xf32>
    %cos = xegpu.load_nd %tcos[%m, %c0] : !xegpu.tensor_desc<64x64xf32> -> vector<64x64xf32>
    %tsin = xegpu.create_nd_tdesc %Sin : memref<128x64xf32> -> !xegpu.tensor_desc<64x64xf32>
    %sin = xegpu.load_nd %tsin[%m, %c0] : !xegpu.tensor_desc<64x64xf32> -> vector<64x64xf32>
    %even = arith.extf %x_even : vector<64x64xf16> to vector<64x64xf32>
    %odd = arith.extf %x_odd : vector<64x64xf16> to vector<64x64xf32>
    %ec = arith.mulf %even, %cos : vector<64x64xf32>
    %os = arith.mulf %odd, %sin : vector<64x64xf32>
    %es = arith.mulf %even, %sin : vector<64x64xf32>
    %oc = arith.mulf %odd, %cos : vector<64x64xf32>
    %y0 = arith.subf %ec, %os : vector<64x64xf32>
    %y1 = arith.addf %es, %oc : vector<64x64xf32>
    %y_even = arith.truncf %y0 : vector<64x64xf32> to vector<64x64xf16>
    xegpu.store %y_even, %Y[%at_even], %all : vector<64x64xf16>, memref<16384xf16>, vector<64x64xindex>, vector<64x64xi1>
    %y_odd = arith.truncf %y1 : vector<64x64xf32> to vector<64x64xf16>
    xegpu.store %y_odd, %Y[%at_odd], %all : vector<64x64xf16>, memref<16384xf16>, vector<64x64xindex>, vector<64x64xi1>
    gpu.return
  }
}
