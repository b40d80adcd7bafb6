module Kernels

open GpuBuild

[<Struct>]
type Sample = { Value: float32; Weight: int }

let inline square x = x * x
let weigh (sample: Sample) = square sample.Value * float32 sample.Weight
let twice f (x: int) = f (f x)

[<Kernel>]
let Weigh (samples: Sample[]) (result: float32[]) (steps: int[]) =
    let mutable i = Gpu.GlobalIdx.X
    while i < result.Length do
        let mutable total = sqrt (weigh samples.[i])
        for k in 1 .. 3 do
            total <- total + float32 k
        result.[i] <- total
        let by = samples.[i].Weight
        steps.[i] <- (match by % 3 with | 0 -> twice (fun n -> n + by) i | 1 -> -1 | _ -> i <<< 2)
        i <- i + Gpu.GlobalDim.X
