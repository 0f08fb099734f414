"""Time and peak memory of `dss.fit`: python -m dss.speed.own_scale [images|photos|NxK ...]."""

from dss_audit.scale import main

if __name__ == "__main__":
    main()
