public static class Helper
{
#if EDITED
    public static int Value() => 2;
#else
    public static int Value() => 1;
#endif
}
