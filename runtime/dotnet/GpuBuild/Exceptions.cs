namespace GpuBuild;

/// <summary>The base of this library's exceptions. A wrong argument is an <see cref="ArgumentException"/>.</summary>
/// <param name="message">What went wrong.</param>
/// <param name="inner">Its cause, if that is another exception.</param>
public abstract class GpuBuildException(string message, Exception? inner) : Exception(message, inner);

/// <summary>A check failed in a running kernel. The message starts with the file and the line.</summary>
/// <param name="message">What went wrong.</param>
public sealed class KernelException(string message) : GpuBuildException(message, null);

/// <summary>A launch has a shape that cannot run, or a device is missing or has failed.</summary>
/// <param name="message">What went wrong.</param>
public sealed class LaunchException(string message) : GpuBuildException(message, null);

/// <summary>Compiled code is missing, damaged, out of date, or not for this device.</summary>
/// <param name="message">What went wrong.</param>
/// <param name="inner">Its cause, if that is another exception.</param>
public sealed class ArtifactException(string message, Exception? inner = null) : GpuBuildException(message, inner);
