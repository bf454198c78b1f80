from .camera import Camera as Camera
from .camera import Pose as Pose
from .errors import DeviceError as DeviceError
from .errors import GeometryEstimationError as GeometryEstimationError
from .errors import InputError as InputError
from .runtime import backend as backend
from .runtime import init as init
