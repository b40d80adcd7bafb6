Option Strict On
Imports System
Imports GpuBuild

Public Structure Sample
    Public Value As Single
    Public Weight As Integer
End Structure

Public Module Kernels
    <Kernel>
    Public Sub Weigh(samples() As Sample, result() As Single, steps() As Integer)
        For i As Integer = Gpu.GlobalIdx.X To result.Length - 1 Step Gpu.GlobalDim.X
            Dim total As Single
            total = 0
            With samples(i)
                Dim scale = Function(x As Single) x * 2
                total += scale(CSng(Math.Sqrt(.Value * .Value)))
                Select Case .Weight Mod 3
                    Case 0 : steps(i) = CInt(.Value / 2)
                    Case 1 : steps(i) = CInt(.Value > 2) + .Weight \ 2
                    Case Else : steps(i) = If(.Weight > 4 AndAlso i > 2, 7, i << 2)
                End Select
            End With
            result(i) = total
        Next
    End Sub
End Module
