module Cells

open System.Threading.Tasks
open GpuBuild

[<Kernel>]
let Totals (x: int[]) (y: int64[]) =
    let total = ref 0L
    let most = ref 0
    Gpu.ForAll(x.Length, fun i -> total.Value <- total.Value + int64 x[i])
    Parallel.For(0, x.Length, fun i -> lock y (fun () -> most.contents <- System.Math.Max(most.contents, x[i]))) |> ignore
    y[0] <- total.Value
    y[1] <- int64 most.Value
