from .canvas import Canvas as Canvas
from .chart import Chart as Chart
from .motion.alignment import AlignmentExplorer as AlignmentExplorer
from .motion.dense import FlowViewer as FlowViewer
from .motion.eigenvalues import EigenvalueExplorer as EigenvalueExplorer
from .motion.iterations import LKExplorer as LKExplorer
from .motion.trails import TrackViewer as TrackViewer
from .view import View as View
