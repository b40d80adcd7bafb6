namespace GpuBuild.Binding;

/// <summary>The results of a function for a few keys, each computed once. Finding one takes no lock.</summary>
internal sealed class Memo<TKey, TValue>(Func<TKey, TValue> compute) where TKey : class
{
    private volatile (TKey Key, TValue Value)[] entries = [];

    public TValue this[TKey key]
    {
        get
        {
            foreach (ref readonly var entry in entries.AsSpan())
            {
                if (entry.Key == key) return entry.Value;
            }
            return Add(key);
        }
    }

    private TValue Add(TKey key)
    {
        lock (compute)
        {
            if (!entries.Any(entry => entry.Key == key)) entries = [.. entries, (key, compute(key))];
            return this[key];
        }
    }
}
